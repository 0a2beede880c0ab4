(** Probabilities and means over finite histories. Steps need not be independent. *)

From VerifiedBounds Require Export Excursions Binomial.

Section Histories.
Context {X : Type}.

(** A node is a whole history. Given it, outcome [o i] has probability [p i], for [i < n]. *)
Inductive tree :=
| Over
| Draw (n : nat) (p : nat -> R) (o : nat -> outcome X) (after : nat -> tree).

Fixpoint lawful (t : tree) : Prop :=
  match t with
  | Over => True
  | Draw n p _ after => sum n p = 1 /\ forall i, (i < n)%nat -> 0 <= p i /\ lawful (after i)
  end.

Fixpoint mean (t : tree) (f : list (outcome X) -> R) : R :=
  match t with
  | Over => f []
  | Draw n p o after => sum n (fun i => p i * mean (after i) (fun later => f (o i :: later)))
  end.

Inductive path_of : tree -> list (outcome X) -> Prop :=
| path_over : path_of Over []
| path_draw n p o after i later :
    (i < n)%nat -> path_of (after i) later -> path_of (Draw n p o after) (o i :: later).

Lemma mean_le t : lawful t -> forall f g, (forall l, path_of t l -> f l <= g l) -> mean t f <= mean t g.
Proof.
  induction t as [|n p o after IH]; simpl; intros law f g H; [auto using path_over|].
  apply sum_le. intros i index. destruct (proj2 law i index).
  apply Rmult_le_compat_l; auto using path_draw.
Qed.

Lemma mean_affine t : lawful t -> forall c g f, mean t (fun l => c + g * f l) = c + g * mean t f.
Proof.
  induction t as [|n p o after IH]; simpl; intros law c g f; [reflexivity|]. destruct law as [one law].
  rewrite (sum_ext _ _ (fun i => c * p i + g * (p i * mean (after i) (fun l => f (o i :: l))))).
  - rewrite sum_plus, !sum_scale, one. ring.
  - intros i index. rewrite IH by apply law, index. ring.
Qed.

Lemma mean_at_least t c f : lawful t -> (forall l, path_of t l -> c <= f l) -> c <= mean t f.
Proof.
  intros law H. apply Rle_trans with (mean t (fun l => c + 0 * f l)).
  - rewrite mean_affine by assumption. lra.
  - apply mean_le; [assumption|]. intros l path. specialize (H l path). lra.
Qed.

Definition hit_chance (n : nat) (p : nat -> R) (o : nat -> outcome X) : R :=
  sum n (fun i => if miss (o i) then 0 else p i).

(** One step. The bound over hits need not be the larger of the two. *)
Lemma mixture a n p o after (v : nat -> R) hits all :
  0 <= a <= hit_chance n p o -> lawful (Draw n p o after) ->
  (forall i, (i < n)%nat -> all <= v i /\ (miss (o i) = false -> hits <= v i)) ->
  a * hits + (1 - a) * all <= sum n (fun i => p i * v i).
Proof.
  intros chance [one law] H. set (gain := Rmax 0 (hits - all)).
  apply Rle_trans with (all * sum n p + gain * hit_chance n p o).
  - assert (0 <= gain) by apply Rmax_l. assert (hits - all <= gain) by apply Rmax_r. rewrite one. nra.
  - unfold hit_chance. rewrite <- !sum_scale, <- sum_plus. apply sum_le. intros i index.
    destruct (H i index) as [? hit], (law i index). destruct (miss (o i)); [nra|].
    specialize (hit eq_refl). unfold gain, Rmax. destruct (Rle_dec _ _); nra.
Qed.

(** ** The binomial tail *)

(** Each of the first [T] steps hits with probability at least [a], given any history with at most [m]
    misses. Later steps do not miss. Nothing is asked of a history that has overspent. *)
Fixpoint reliable (a : R) (T m : nat) (t : tree) : Prop :=
  match T, t with
  | O, _ => forall l, path_of t l -> misses l = O
  | _, Over => True
  | S T, Draw n p o after =>
      a <= hit_chance n p o /\
      forall i, (i < n)%nat -> (cost (o i) <= m)%nat -> reliable a T (m - cost (o i)) (after i)
  end.

Definition few (m : nat) (l : list (outcome X)) : R := if le_dec (misses l) m then 1 else 0.

Theorem binomial_tail a T : 0 <= a <= 1 ->
  forall m t, lawful t -> reliable a T m t -> tail a T m <= mean t (few m).
Proof.
  intros range. induction T as [|T IH]; intros m t law H.
  { apply mean_at_least; [assumption|]. intros l path. unfold few. rewrite (H l path). simpl; lra. }
  destruct t as [|n p o after]; [apply (tail_range a (S T) range)|].
  destruct H as [chance H]. apply (mixture a n p o after); [lra|assumption|]. intros i index.
  destruct (proj2 law i index) as [_ later].
  assert (within : (cost (o i) <= m)%nat ->
                   tail a T (m - cost (o i)) <= mean (after i) (fun l => few m (o i :: l))).
  { intros affordable. eapply Rle_trans; [apply (IH _ _ later), H; assumption|].
    apply mean_le; [assumption|]. intros l _. unfold few. cbn [misses].
    do 2 destruct (le_dec _ _); try lra; lia. }
  assert (0 <= mean (after i) (fun l => few m (o i :: l))).
  { apply mean_at_least; [assumption|]. intros. unfold few. destruct (le_dec _ _); lra. }
  unfold cost in within. destruct (miss (o i)).
  - split; [|discriminate]. destruct m; [assumption|]. replace m with (S m - 1)%nat at 1 by lia.
    apply within. lia.
  - rewrite Nat.sub_0_r in within. specialize (within (Nat.le_0_l m)). split; [|auto].
    destruct m; [assumption|]. exact (Rle_trans _ _ _ (tail_grows a T range m) within).
Qed.

Variables (s : system X) (likely : nat -> X -> R -> bool -> X -> Prop).

Definition chance_of_earning (lower : R) (t : tree) : R :=
  mean t (fun l => if Rle_dec lower (earned s l) then 1 else 0).

(** Only the paths within the budget have to obey the knowledge. *)
Theorem probable_return_bound a T m t region f x :
  0 <= a <= 1 -> lawful t -> reliable a T m t ->
  (forall l, path_of t l -> (misses l <= m)%nat -> marked_run s likely 0 x l) ->
  bounds (budgeted s likely) 0 region f -> region (x, m) ->
  tail a T m <= chance_of_earning (f (x, m)) t.
Proof.
  intros range law H obeys bound starts. eapply Rle_trans; [apply binomial_tail; eassumption|].
  apply mean_le; [assumption|]. intros l path. unfold few.
  destruct (le_dec _ _), (Rle_dec _ _) as [|short]; try lra.
  destruct short. eapply excursion_bound; eauto.
Qed.

Theorem product_bound a T t region f x :
  0 <= a <= 1 -> lawful t -> reliable a T 0 t ->
  (forall l, path_of t l -> (misses l <= 0)%nat -> marked_run s likely 0 x l) ->
  bounds (budgeted s likely) 0 region f -> region (x, O) ->
  a ^ T <= chance_of_earning (f (x, O)) t.
Proof. rewrite <- tail_without_misses. apply probable_return_bound. Qed.

(** ** The expected return *)

Definition ends (k : nat) (o : outcome X) : bool := terminal o || (S k =? horizon s)%nat.

(** The tree is a law of the system from [x] before step [k], and each step hits with chance [a] or more. *)
Fixpoint obeys (a : R) (k : nat) (x : X) (t : tree) : Prop :=
  match t with
  | Over => False
  | Draw n p o after =>
      a <= hit_chance n p o /\
      forall i, (i < n)%nat ->
        possible s likely k x (o i) /\
        if ends k (o i) then after i = Over else obeys a (S k) (next (o i)) (after i)
  end.

Theorem expected_return_bound a (covered : nat -> X -> Prop) (W over_likely over_all : nat -> X -> R) :
  let backup k o := reward o + discount s * (if ends k o then 0 else W (S k) (next o)) in
  0 <= a ->
  (forall k x o, covered k x -> possible s likely k x o ->
     (ends k o = false -> covered (S k) (next o)) /\
     over_all k x <= backup k o /\ (miss o = false -> over_likely k x <= backup k o)) ->
  (forall k x, covered k x -> W k x <= a * over_likely k x + (1 - a) * over_all k x) ->
  forall t k x, lawful t -> obeys a k x t -> covered k x -> W k x <= mean t (earned s).
Proof.
  intros backup positive step recursion.
  induction t as [|n p o after IH]; intros k x law H within; [destruct H|]. destruct H as [chance H].
  eapply Rle_trans; [apply recursion, within|]. apply (mixture a n p o after); [lra|assumption|].
  intros i index. destruct (H i index) as [allowed rest], (proj2 law i index) as [_ later].
  destruct (step _ _ _ within allowed) as (lands & all & hits).
  enough (backup k (o i) <= mean (after i) (fun l => reward (o i) + discount s * earned s l)) as worth.
  { split; [|intros hit; specialize (hits hit)]; (eapply Rle_trans; [|exact worth]); assumption. }
  rewrite mean_affine by assumption.
  apply Rplus_le_compat_l, Rmult_le_compat_l; [apply Rlt_le, discount_range|].
  destruct (ends k (o i)); [rewrite rest; apply Rle_refl | auto].
Qed.

End Histories.
